"""The model interface, the baseline and the teacher, and the parts that they are made of."""
