"""Programs: declaring, recording and running them."""
