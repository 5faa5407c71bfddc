version: 1
joints:
  "*_knee": {kp: 60, kd: 2.5, torque_limit: 50, armature: 0.01, default: 0.3}
torso: chest
