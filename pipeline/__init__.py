"""The work of the stages and commands, without Luigi. docs/architecture.md says what each folder and module does."""
