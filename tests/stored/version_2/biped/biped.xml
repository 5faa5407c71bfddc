<mujoco model="biped">
<compiler angle="radian" meshdir="meshes"/>
<default><joint axis="0 1 0"/></default>
<asset><mesh name="chest" file="chest.stl"/><mesh name="badge" file="badge.stl"/></asset>
<worldbody><body name="pelvis" pos="0 0 0.6"><freejoint/>
  <geom type="sphere" size="0.06"/>
  
<body name="left_thigh" pos="0 0.08 -0.05" euler="0 0.05 0">
  <joint name="left_hip_x" axis="1 0 0" range="-0.6 0.6"/>
  <joint name="left_hip_y" axis="0 1 0" range="-2.4 1"/>
  <joint name="left_hip_z" axis="0 0 1" range="-1 1"/>
  <geom type="capsule" size="0.035" fromto="0 0 -0.06 0 0 -0.2"/>
  <body name="left_shin" pos="0 0 -0.27" euler="0 -0.05 0">
    <joint name="left_knee" pos="0.01 0 0.02" ref="0.1" range="0 2.3" frictionloss="0.1"/>
    <geom type="cylinder" size="0.03" fromto="0 0 -0.02 0 0 -0.18"/>
    <body name="left_foot" pos="0 0 -0.23">
      <joint name="left_ankle" range="-0.9 0.7"/>
      <geom type="box" size="0.11 0.05 0.015" pos="0.02 0 -0.025"/>
      <body name="left_toe_marker" pos="0.1 0 -0.04"/>
    </body>
  </body>
</body>
<body name="right_thigh" pos="0 -0.08 -0.05" euler="0 0.05 0">
  <joint name="right_hip_x" axis="1 0 0" range="-0.6 0.6"/>
  <joint name="right_hip_y" axis="0 1 0" range="-2.4 1"/>
  <joint name="right_hip_z" axis="0 0 1" range="-1 1"/>
  <geom type="capsule" size="0.035" fromto="0 0 -0.06 0 0 -0.2"/>
  <body name="right_shin" pos="0 0 -0.27" euler="0 -0.05 0">
    <joint name="right_knee" pos="0.01 0 0.02" ref="0.1" range="0 2.3" frictionloss="0.1"/>
    <geom type="cylinder" size="0.03" fromto="0 0 -0.02 0 0 -0.18"/>
    <body name="right_foot" pos="0 0 -0.23">
      <joint name="right_ankle" range="-0.9 0.7"/>
      <geom type="box" size="0.11 0.05 0.015" pos="0.02 0 -0.025"/>
      <body name="right_toe_marker" pos="0.1 0 -0.04"/>
    </body>
  </body>
</body>
  <body name="chest" pos="0 0 0.08">
    <joint name="waist" axis="0 0 1" range="-1 1"/>
    <geom type="mesh" mesh="chest" pos="0 0 0.12"/>
    <geom type="mesh" mesh="badge" pos="0.06 0 0.15" contype="0" conaffinity="0" density="0"/>
    
<body name="left_arm" pos="0 0.14 0.2">
  <joint name="left_shoulder" range="-3 0.5"/>
  <geom type="capsule" size="0.025" fromto="0 0 0 0 0 -0.22"/>
</body>
<body name="right_arm" pos="0 -0.14 0.2">
  <joint name="right_shoulder" range="-3 0.5"/>
  <geom type="capsule" size="0.025" fromto="0 0 0 0 0 -0.22"/>
</body>
  </body>
</body></worldbody>
</mujoco>