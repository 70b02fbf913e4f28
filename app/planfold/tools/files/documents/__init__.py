"""The text of documents, with what their layout and formatting mean."""
