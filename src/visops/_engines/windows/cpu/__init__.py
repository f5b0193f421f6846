"""The three passes on the CPU. Vectors run along a fine row, so no sum crosses lanes and any channel count fills them.

An item is a band of rows (`bands.py`). Its weights stay in the cache while the channels go by, a few at a time, packed
with zeros on both sides. A coarse pixel is repeated there for each fine one, so every tap is one unaligned load, and
two output rows share it. `blending.py` has `blend` and `spread`, and `matching.py` has `match`.
"""
