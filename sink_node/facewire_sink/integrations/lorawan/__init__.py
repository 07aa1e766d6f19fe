"""Exchanges datagrams with a LoRaWAN network server over MQTT."""
