---
- name: Refuse to share a host with a sink
  ansible.builtin.assert:
    that: "'sinks' not in group_names"
    fail_msg: The balancer and a sink use the same ports; put the balancer on another host, such as the database's
    quiet: true

- name: Install HAProxy
  ansible.builtin.import_role:
    name: facewire_base
    tasks_from: packages.yml
  vars:
    facewire_packages: [haproxy]

- name: Configure HAProxy
  ansible.builtin.template:
    src: haproxy.cfg.j2
    dest: /etc/haproxy/haproxy.cfg
    mode: "0644"
    backup: true
    validate: haproxy -c -f %s
  notify: Reload HAProxy

- name: Start HAProxy
  ansible.builtin.systemd_service:
    name: haproxy.service
    state: started
    enabled: true
