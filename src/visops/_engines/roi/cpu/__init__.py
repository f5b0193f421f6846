"""The CPU engine of the RoI operators. An operator gives it a `Sampling`, which lists the pixels that each bin reads.

`forward.py` holds the kernel, and calls the other files in the order of its steps:

1. `boxes.py` sorts the boxes down the map, and `parts.py` divides them among the threads.
2. `taps.py` has the operator list each box's pixels, once for all channels.
3. `reading.py` brings a box's pixels into vectors of channels.
4. `blending.py` forms the weighted sums.
5. `writing.py` puts them into the output.

`backward.py` is its transpose, and reads the output's gradient through `bins.py`. The max operators replace step 4 with
a loop of their own, and `winners.py` is their backward pass.
"""
