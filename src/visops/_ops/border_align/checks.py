from ..._runtime.dispatch.schema import Call


def check_argmax(op: str, call: Call) -> None:
    for step in map(int, call.argmax.aminmax() if call.argmax.is_cpu and call.argmax.numel() else ()):
        if not 0 <= step <= call.pool_size:
            raise IndexError(f"border_align: argmax must be in [0, {call.pool_size}], got {step}")
