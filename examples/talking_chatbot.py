"""A chatbot that speaks as it writes, beside a live view of the engine."""

import itertools

import gradio as gr

import workbench

engine = workbench.Engine("piper")


def reply(question, history):
    turns = [{"role": turn["role"], "content": turn["content"][0]["text"]} for turn in history]
    for so_far in itertools.accumulate(engine.ask(question, history=turns)):
        yield so_far, so_far  # to the chat, and to the player


with gr.Blocks(analytics_enabled=False) as demo:
    player = workbench.components.SpeechPlayer(engine)
    gr.ChatInterface(reply, additional_outputs=[player], concurrency_limit=None)
    workbench.components.LiveView(engine)

if __name__ == "__main__":
    demo.launch()
