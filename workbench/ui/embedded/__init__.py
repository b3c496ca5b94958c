"""The live view and the player, inside another Gradio app."""
