"""What the commands do, and the Python interface. `gramtune` itself exports the public names."""
