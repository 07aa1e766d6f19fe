---
# facewire_address has no default. It is the name or IP address at which sensors, and this machine, reach the sink.
facewire_node_port: 5555
facewire_api_port: 8000
facewire_api_url: "https://{{ facewire_address | facewire_endpoint(facewire_api_port) }}"

# How a sensor reaches the sink: zeromq, udp or lorawan. docs/radio.md explains the last two.
facewire_sensor_link: zeromq
facewire_sensor_udp_addresses: ["{{ facewire_address }}"]
facewire_sensor_modem: /dev/ttyUSB0

# builtin, opencv, or the absolute path of a directory on this machine that holds a models.toml.
facewire_models: opencv

# A wheel on this machine, and the lock file that goes with it. With no wheel, one is built from the clone.
facewire_wheel: ""
facewire_lock: "{{ playbook_dir }}/../requirements.lock"

# Made on the first run. Keep this directory: without it, the next run gives the site a new token and certificate.
facewire_secrets: "{{ inventory_dir }}/secrets"
facewire_token: "{{ lookup('ansible.builtin.password', facewire_secrets ~ '/token', length=40, chars=['ascii_letters', 'digits']) }}"
facewire_database_password: "{{ lookup('ansible.builtin.password', facewire_secrets ~ '/database', length=40, chars=['ascii_letters', 'digits']) }}"

# To use a certificate of your own, set all three. An empty authority stands for those that the system trusts.
facewire_tls_cert: "{{ facewire_secrets }}/{{ facewire_address }}.crt"
facewire_tls_key: "{{ facewire_secrets }}/{{ facewire_address }}.key"
facewire_tls_authority: "{{ facewire_tls_cert }}"

# How long a service has to report that it is working, and how long it must then stay so.
facewire_health_timeout_s: 180
facewire_health_settle_s: 20
