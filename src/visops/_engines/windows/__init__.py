"""Sums over a square window that has weights of its own at every pixel. CARAFE and Correlation are both made of them.

A `coarse` map is ``(N, C, H, W)``, and a `fine` one ``(N, C, H * scale, W * scale)``. Each fine pixel has a window on
the coarse map, centred on the pixel that covers it. `weights` is ``(N, groups * side^2, H * scale, W * scale)``, and a
tap beyond the map takes no part. Each pass is the derivative, in its output, of the sum of all terms::

    weights[tap, pixel] * fine[channel, pixel] * coarse[channel, the tap's pixel]

`blend` gives the fine map, `spread` the coarse one, and `match` the weights. So they are each other's gradients.
"""
