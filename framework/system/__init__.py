"""What the operating system provides: clocks, locks, limits, devices and durable files."""
