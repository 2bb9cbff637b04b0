"""What a compiled program keeps in memory, when, and for which part of the model."""
