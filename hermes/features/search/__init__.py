"""Search of earlier conversations: the wiring, and what people type or click."""
