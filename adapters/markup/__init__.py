"""Markdown for chat platforms, without I/O: parse into blocks, split them, and draw each part."""
