"""A model file: a zip of JSON and `.npy` arrays, none of which can hold code. See docs/formats.md."""
