"""The uplink over UDP and LoRaWAN."""
