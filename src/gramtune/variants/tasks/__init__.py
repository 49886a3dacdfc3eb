"""What is predicted and how it is judged: numbers, classes, or a rare class in a biased sample."""
