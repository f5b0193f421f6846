"""The share of a 3D detector's time that is spent in visops' operators, and its first calls with an empty cache.

python -m scripts.share_mmdet3d pointpillars|second|votenet
"""

import argparse
import os
import tempfile
from functools import partial

from . import share, tiny_detector, tiny_lidar_detector

# Each with the points of one scene.
CONFIGS = {
    "pointpillars": ("pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-car.py", 17_000),
    "second": ("second/second_hv_secfpn_8xb6-80e_kitti-3d-car.py", 17_000),
    "votenet": ("votenet/votenet_8xb16_sunrgbd-3d.py", 20_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=CONFIGS)
    path, points = CONFIGS[parser.parse_args().model]
    share.time_the_operators()
    config = tiny_lidar_detector.load(path, shallow=False)
    model = tiny_lidar_detector.build(config)
    with tempfile.TemporaryDirectory() as os.environ["VISOPS_CACHE_DIR"]:
        for work, training in ((tiny_detector.predict, False), (tiny_detector.backpropagate, True)):
            share.report(work, model, partial(tiny_lidar_detector.batch, config, training, points))


if __name__ == "__main__":
    main()
