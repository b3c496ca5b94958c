"""Rules for the sounds that espeak-ng gets wrong, and for the IPA that users write."""
