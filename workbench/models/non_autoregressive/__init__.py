"""What non-autoregressive families share. They predict a segment's durations first."""
