"""The processor that kernels are compiled for: this one, or the one in ``NUMBA_CPU_NAME``."""

from llvmlite import binding as llvm
from numba import config

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

TRIPLE = llvm.get_process_triple()
CPU_NAME: str = getattr(config, "CPU_NAME", None) or llvm.get_host_cpu_name()
FEATURES: str = getattr(config, "CPU_FEATURES", None) or ""
if getattr(config, "CPU_NAME", None) is None and getattr(config, "CPU_FEATURES", None) is None:
    FEATURES = llvm.get_host_cpu_features().flatten()


def machine() -> llvm.TargetMachine:
    relocation = "static" if TRIPLE.startswith("x86") else "default"
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=CPU_NAME, features=FEATURES, opt=2, reloc=relocation, codemodel="jitdefault", jit=True
    )


_engines: list[llvm.ExecutionEngine] = []


def load(code: bytes, function: str) -> int:
    """The address of a function in an object file, valid for the life of the process."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(function)


# A processor's name implies features that no list spells out, so ask LLVM what it would emit.
_PROBE = machine().emit_assembly(
    llvm.parse_assembly("""
        define <16 x float> @add(<16 x float> %a, <16 x float> %b) {
          %sum = fadd <16 x float> %a, %b
          ret <16 x float> %sum
        }
        define float @widen(half %a) {
          %wide = fpext half %a to float
          ret float %wide
        }
    """)
)
REGISTER_BYTES = 64 if "zmm" in _PROBE else 32 if "ymm" in _PROBE else 16
REGISTERS = 16 if TRIPLE.startswith("x86") and REGISTER_BYTES < 64 else 32
CONVERTS_HALF = "__extendhfsf2" not in _PROBE and "h2f" not in _PROBE
# These run AVX2's masked store as microcode, at a dozen or more cycles each.
MASKS_STORES_SLOWLY = CPU_NAME in ("znver1", "znver2", "znver3")
