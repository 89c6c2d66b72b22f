"""`hermes eval`: everyday tasks, run on a model in throwaway homes, and judged by code."""
