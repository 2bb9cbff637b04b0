"""What is wrong with a capture, and the causes of lost time and memory."""
