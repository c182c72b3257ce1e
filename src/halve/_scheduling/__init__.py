"""Who runs next, decided without I/O or clocks. Live runs, resume and simulation share this code."""
