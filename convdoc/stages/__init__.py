"""The stages of the main job. Each module runs one part of the method on the engine."""
