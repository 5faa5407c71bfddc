"""The measurements of `bench`. Those that need processes of their own have a `main`."""
