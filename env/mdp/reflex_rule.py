"""The reflexes in words, for a program that has only an exported file. A test follows them."""

RULE = """\
`legs` are the indices of the hip, knee and ankle of the right leg (side = 1), then the left's (side
= -1). For each leg, foot is its ankle's body, and other is the other leg's. All is in world axes. Y
is up, P is the root's Z axis made level and of length 1, and R = Y x P. D(x) is the character's x
less the reference's. A place or velocity is of a body's centre, com is the centre of mass, and a
clearance is the height of a body's lowest point. surge is the reference's com velocity 0.1 s on,
less that of now.

'NAME, pitch' and 'NAME, roll' are the parts along P and R of these vectors. tilt: the rotation
vector from the reference's root to the root. tilt rate: D(root's angular velocity). spin: D(angular
momentum about com, per kg). foot tilt: as tilt, for foot. speed: Y x D(com velocity). lean: Y x
D(com - foot's place). other lean: the same for other. drift: Y x D(com). foot speed: Y x D(foot's
velocity). surge: Y x surge.

The other signals. height: Y . D(com). climb: Y . D(com velocity). clearance: D(foot's clearance).
bound: Y . surge. bend: 1. stride width: -side. crowding: -side * clip(1 - side * P . (foot's place
- other's) / (0.15 size), 0, 1). yaw, yaw spin and foot yaw: the parts along Y of tilt, spin and
foot tilt. Divide each signal by its entry of `units`, and clip it to within 2.5 of 0.

In the reference, a foot's stance is 1 / (1 + (max(clearance, 0) / (0.025 size))^2 + (speed / (1.0
size))^4): s for foot, and o for other. With the character's own, touch = 1 / (1 + (max(foot's
clearance, 0) / (0.01 size))^2). A signal's gain at the leg's joint j is gains[signal][j] . (1 - s,
s, touch - s, s o).

A joint's turn is the sum of gain * signal * axis. The axis is R for the names that end in roll,
stride width and crowding; Y for the three of yaw; and else P. Add gain / unit * s / max(s + o, 1)
times each of two vectors, all of whose parts are the reference's. thrust: (com - foot's place) /
(0.88 size) x (foot's place - joint's). weight: Y x (com - joint's place).

Scale the turn by max(0, Y . the Y axis of the reference's root), and put it in the axes of the
character's joint. Add it to the action of a spherical joint, and its Z part to a revolute one's.
"""
