"""The protocol for links that carry single small packets: UDP and LoRaWAN. It does no I/O."""
