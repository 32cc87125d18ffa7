"""What a device can do: allocate, compile and launch."""
