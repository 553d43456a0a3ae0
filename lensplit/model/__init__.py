"""The model of a data vector: its parameters, its fields, and the stages that predict it."""
