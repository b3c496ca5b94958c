"""What families share that predict a segment's durations first, as Piper and Kokoro do."""
