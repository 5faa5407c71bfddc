# The Unitree G1 with 29 joints. The limits are those of Unitree's URDF (rev. 1.0). The armatures,
# the gains and the default pose are BeyondMimic's: with w = 2 pi 10 Hz, kp = armature w^2 and
# kd = 4 armature w. An ankle and the waist have two motors behind a linkage, counted at 1:1.
version: 1
name: Unitree G1
mass: 33.3
joints:
  "*_hip_[py]*_joint": &7520_14
    {kp: 40.179, kd: 2.558, torque_limit: 88, speed_limit: 32, armature: 0.010178, default: 0}
  waist_yaw_joint: *7520_14
  "*_hip_roll_joint": &7520_22
    {kp: 99.098, kd: 6.309, torque_limit: 139, speed_limit: 20, armature: 0.025102, default: 0}
  "*_knee_joint": {<<: *7520_22, default: 0.669}
  "*_ankle_*_joint": &two_5020
    {kp: 28.501, kd: 1.814, torque_limit: 50, speed_limit: 37, armature: 0.007219, default: 0}
  waist_roll_joint: *two_5020
  waist_pitch_joint: *two_5020
  "*_shoulder_*_joint": &5020
    {kp: 14.251, kd: 0.907, torque_limit: 25, speed_limit: 37, armature: 0.00361, default: 0}
  "*_elbow_joint": {<<: *5020, default: 0.6}
  "*_wrist_roll_joint": *5020
  "*_wrist_[py]*_joint":
    {kp: 16.778, kd: 1.068, torque_limit: 5, speed_limit: 22, armature: 0.00425, default: 0}
  "*_hip_pitch_joint": {default: -0.312}
  "*_ankle_pitch_joint": {default: -0.363}
  "*_shoulder_pitch_joint": {default: 0.2}
  left_shoulder_roll_joint: {default: 0.2}
  right_shoulder_roll_joint: {default: -0.2}
