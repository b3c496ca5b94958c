"""ChatTTS: a Llama that writes four codes a step, and a vocoder that reads its hidden states."""
