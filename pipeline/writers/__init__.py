"""What training and drafting share: making a decoder, and its batches."""
