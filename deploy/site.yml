---
# Installs a site, and upgrades it. Sinks go before sensors, because a sink accepts nodes one release behind.
- name: Prepare the wheel and the site's secrets
  hosts: sinks:sensors:database:balancer
  gather_facts: false
  any_errors_fatal: true
  roles: [facewire_control]

- name: Set up PostgreSQL
  hosts: database
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles: [facewire_database]

- name: Set up the sinks, one at a time
  hosts: sinks
  gather_facts: false
  become: true
  serial: 1
  roles: [facewire_sink]

- name: Set up HAProxy
  hosts: balancer
  gather_facts: false
  become: true
  any_errors_fatal: true
  roles: [facewire_balancer]

# Otherwise one unreachable node could make up a whole batch, and so end the rollout.
- name: Find the sensors that can be reached
  hosts: sensors
  gather_facts: false
  tasks:
    - name: Log in
      ansible.builtin.raw: "true"
      changed_when: false

    - name: Add the host to the reachable group
      ansible.builtin.group_by:
        key: facewire_reachable
      changed_when: false

- name: Set up the sensors, a few at a time
  hosts: sensors:&facewire_reachable
  gather_facts: false
  become: true
  serial: "{{ facewire_batches | default([1, 5]) }}"
  max_fail_percentage: 0
  roles: [facewire_sensor]
