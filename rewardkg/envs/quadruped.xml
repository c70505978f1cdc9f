<!-- The physical figures are those of the zero2robot teaching robot. x is forward and z is up. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" solver="Newton" cone="pyramidal"/>

  <default>
    <joint type="hinge" axis="0 1 0" damping="0.5" armature="0.01" frictionloss="0.02"/>
    <geom contype="0" conaffinity="0" friction="1 0.02 0.001"/>
    <position kp="20" kv="0.5" forcerange="-12 12"/>
    <default class="limb">
      <geom type="capsule" fromto="0 0 0 0 0 -0.13" size="0.018" mass="0.25"/>
    </default>
    <!-- Only feet and floor collide. -->
    <default class="foot">
      <geom type="sphere" pos="0 0 -0.13" size="0.022" mass="0.05" contype="1"
            solref="0.01 1" solimp="0.9 0.95 0.001"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.1" conaffinity="1"/>
    <body name="torso" pos="0 0 0.257">
      <freejoint/>
      <geom type="box" size="0.18 0.09 0.035" mass="3"/>
      <body name="FL_thigh" pos="0.15 0.08 -0.02">
        <joint name="FL_hip"/>
        <geom class="limb"/>
        <body name="FL_shin" pos="0 0 -0.13">
          <joint name="FL_knee"/>
          <geom class="limb"/>
          <geom name="FL_foot" class="foot"/>
        </body>
      </body>
      <body name="FR_thigh" pos="0.15 -0.08 -0.02">
        <joint name="FR_hip"/>
        <geom class="limb"/>
        <body name="FR_shin" pos="0 0 -0.13">
          <joint name="FR_knee"/>
          <geom class="limb"/>
          <geom name="FR_foot" class="foot"/>
        </body>
      </body>
      <body name="HL_thigh" pos="-0.15 0.08 -0.02">
        <joint name="HL_hip"/>
        <geom class="limb"/>
        <body name="HL_shin" pos="0 0 -0.13">
          <joint name="HL_knee"/>
          <geom class="limb"/>
          <geom name="HL_foot" class="foot"/>
        </body>
      </body>
      <body name="HR_thigh" pos="-0.15 -0.08 -0.02">
        <joint name="HR_hip"/>
        <geom class="limb"/>
        <body name="HR_shin" pos="0 0 -0.13">
          <joint name="HR_knee"/>
          <geom class="limb"/>
          <geom name="HR_foot" class="foot"/>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="FL_hip" ctrlrange="-1.2 1.2"/>
    <position joint="FL_knee" ctrlrange="-2.4 0.2"/>
    <position joint="FR_hip" ctrlrange="-1.2 1.2"/>
    <position joint="FR_knee" ctrlrange="-2.4 0.2"/>
    <position joint="HL_hip" ctrlrange="-1.2 1.2"/>
    <position joint="HL_knee" ctrlrange="-2.4 0.2"/>
    <position joint="HR_hip" ctrlrange="-1.2 1.2"/>
    <position joint="HR_knee" ctrlrange="-2.4 0.2"/>
  </actuator>
</mujoco>
