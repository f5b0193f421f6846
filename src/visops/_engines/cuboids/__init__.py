"""Points in 3D boxes ``(cx, cy, cz, sx, sy, sz, yaw)``, which stand on ``(cx, cy, cz)`` and turn anticlockwise.

The sides are open, and the top and bottom closed. A box that is not finite holds nothing.
"""
