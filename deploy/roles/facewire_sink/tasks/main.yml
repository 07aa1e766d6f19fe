---
- name: Install the release
  ansible.builtin.import_role:
    name: facewire_base
    tasks_from: release.yml
  vars:
    facewire_part: sink
    facewire_extras: "{{ ['sink', 'postgres'] if facewire_database else ['sink'] }}"
    facewire_packages: [python3-venv]

- name: Check for a SQLite site
  ansible.builtin.stat:
    path: /var/lib/facewire-sink/site/facewire.db
    get_checksum: false
  register: facewire_sqlite
  when: facewire_database != ''

- name: Refuse to abandon the SQLite site
  ansible.builtin.fail:
    msg: >-
      This sink holds a site in SQLite, and would start an empty one in PostgreSQL. Stop facewire-sink, run
      `{{ facewire_release.path }}/bin/facewire move --data /var/lib/facewire-sink/site` with FACEWIRE_DATABASE set,
      take facewire.db out of that directory, and run the playbook again.
  when: facewire_sqlite.stat.exists | default(false)

# A release may migrate the database to a format that the one before it refuses.
- name: Back up the site, if it is running
  ansible.builtin.shell: >-
    ! systemctl is-active --quiet facewire-sink.service ||
    runuser -u facewire-sink -- /opt/facewire/sink/current/bin/facewire backup {{ facewire_backup }}
  args:
    chdir: /
  changed_when: true
  when: facewire_release.is_upgrade and not facewire_database

- name: Activate the release, or roll back
  facewire_switch:
    part: sink
    release: "{{ facewire_release.path }}"
    restart: "{{ facewire_model_files is changed }}"
    health_url: https://{{ facewire_local_address | facewire_endpoint(facewire_api_port) }}/healthz
    timeout_s: "{{ facewire_health_timeout_s }}"
    settle_s: "{{ facewire_health_settle_s }}"
    unit: "{{ lookup('ansible.builtin.file', playbook_dir ~ '/systemd/facewire-sink.service', rstrip=false) }}"
    config:
      environment: >-
        {{ facewire_variables | combine(facewire_links | dict2items | selectattr('value') | items2dict,
        {'FACEWIRE_DATABASE': facewire_database} if facewire_database else {}) | facewire_environment }}
      api.crt: "{{ lookup('ansible.builtin.file', facewire_tls_cert, rstrip=false) }}"
      api.key: "{{ lookup('ansible.builtin.file', facewire_tls_key, rstrip=false) }}"
  vars:
    facewire_local_address: "{{ {'0.0.0.0': '127.0.0.1', '::': '::1'}.get(facewire_sink_bind, facewire_sink_bind) }}"
    facewire_links:
      FACEWIRE_LISTEN_UDP: "{{ facewire_sink_bind | facewire_endpoint(facewire_node_port) if facewire_sink_udp | bool else '' }}"
      FACEWIRE_LORAWAN: "{{ facewire_sink_lorawan }}"
    facewire_variables:
      FACEWIRE_MODELS: "{{ facewire_release.models }}"
      FACEWIRE_LISTEN: "{{ facewire_sink_bind | facewire_endpoint(facewire_node_port) }}"
      FACEWIRE_HTTP: "{{ facewire_sink_bind | facewire_endpoint(facewire_api_port) }}"
      FACEWIRE_ADVERTISE: "{{ facewire_address | facewire_endpoint(facewire_node_port) }}"
      FACEWIRE_TOKEN: "{{ facewire_token }}"

- name: Delete the backup, which erasures would not reach
  ansible.builtin.file:
    path: "{{ facewire_backup }}"
    state: absent
  when: facewire_release.is_upgrade
