"""The stages. Each has a folder named after its task, whose `stage.py` does its work without Luigi."""
