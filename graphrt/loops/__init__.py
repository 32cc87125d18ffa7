"""Generated loops: ops say what one element is, and a renderer writes the kernel around it."""
