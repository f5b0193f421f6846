site_name: visops
strict: true
theme: readthedocs
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true

nav:
  - index.md
  - Operators:
      - operators/index.md
      - Regions: [operators/roi.md, operators/deformed-roi.md, operators/border-align.md, operators/corner-pool.md]
      - Convolution: [operators/deformable-convolution.md, operators/masked-convolution.md]
      - Resampling: [operators/carafe.md, operators/stylegan.md]
      - Attention: [operators/deformable-attention.md, operators/psa-mask.md]
      - Boxes: [operators/nms.md, operators/bbox-overlaps.md]
      - Rotated: [operators/rotated-boxes.md, operators/rotated-roi.md, operators/polygons.md]
      - Points: [operators/point-search.md, operators/point-features.md, operators/points-in-boxes.md]
      - Voxels: [operators/voxels.md, operators/sparse-convolution.md]
      - Losses: [operators/focal-loss.md]
      - Normalisation: [operators/sync-batch-norm.md]
      - Motion: [operators/correlation.md, operators/tin-shift.md]
      - Text: [operators/text.md]
  - migration.md
  - compat.md
  - pytorch.md
  - gpu.md
  - platforms.md
  - commands.md
  - benchmarks.md
  - architecture.md
  - kernels.md
