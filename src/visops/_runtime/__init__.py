"""What every operator needs, and none is known to: registration, checks, allocation, JIT and launch."""
