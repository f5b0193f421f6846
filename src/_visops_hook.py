"""Supplies compiled extensions that are absent. ``visops.pth`` imports this when Python starts, so it stays tiny."""

import os
import sys

TYPE_CHECKING = False  # Importing typing would cost more than all the rest.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# Each extension, and the module of visops.compat that fills it.
SUPPLIED = {
    "mmcv._ext": "mmcv._extension",
    "MultiScaleDeformableAttention": "_extensions.deformable_detr",
    "groundingdino._C": "_extensions.deformable_detr",
    "pointnet2_ops": "_extensions.pointnet2",
    "pointnet2_ops.pointnet2_utils": "_extensions.pointnet2",
    "DCNv3": "_extensions.dcnv3",
    "basicsr.ops.dcn.deform_conv_ext": "_extensions.basicsr",
    "basicsr.ops.fused_act.fused_act_ext": "_extensions.basicsr",
    "basicsr.ops.upfirdn2d.upfirdn2d_ext": "_extensions.basicsr",
}


class ExtensionImporter:
    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in SUPPLIED or os.environ.get("VISOPS_MMCV") == "0":
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self, origin="visops")  # type: ignore[arg-type]

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        from importlib import import_module

        import_module(f"visops.compat.{SUPPLIED[module.__name__]}").fill(module)


importer = ExtensionImporter()
# Last in line, so that a compiled extension is found first.
sys.meta_path.append(importer)
