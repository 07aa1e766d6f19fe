---
- name: Run on the control machine, once for all hosts
  delegate_to: localhost
  run_once: true # noqa: run-once[task]
  become: false
  block:
    - name: Check the inventory
      ansible.builtin.assert:
        that: item.condition
        fail_msg: "{{ item.message }}"
        quiet: true
      loop:
        - condition: "{{ facewire_address | default('') is match('[A-Za-z0-9.:-]+$') }}"
          message: Set facewire_address to the name or IP address, with no port, at which sensors reach the sink
        - condition: "{{ facewire_models in ['builtin', 'opencv'] or (facewire_models is abs and (facewire_models ~ '/models.toml') is file) }}"
          message: Set facewire_models to builtin, opencv, or the absolute path of a directory that holds a models.toml
        - condition: "{{ not facewire_wheel or (facewire_wheel is abs and facewire_wheel is file) }}"
          message: Set facewire_wheel to the absolute path of a wheel, or leave it out to build one
        - condition: "{{ groups.sinks | default([]) | length < 2 or groups.database | default([]) | length == 1 or facewire_sink_database is defined }}"
          message: Several sinks must share one database; put one host in the group database, or set facewire_sink_database
        - condition: "{{ not ansible_check_mode }}"
          message: A release cannot be tried without installing it; use --limit on one node instead of --check
      loop_control:
        label: inventory

    - name: Create the directory of secrets
      ansible.builtin.file:
        path: "{{ facewire_secrets }}"
        state: directory
        mode: "0700"

    - name: Exclude the secrets from Git
      ansible.builtin.copy:
        content: "*\n"
        dest: "{{ facewire_secrets }}/.gitignore"
        mode: "0600"

    - name: Create the API's certificate
      ansible.builtin.command:
        argv:
          - openssl
          - req
          - -x509
          - -newkey
          - rsa:3072
          - -nodes
          - -days
          - "3650"
          - -subj
          - /CN=Facewire
          - -addext
          - subjectAltName={{ 'IP' if facewire_address | facewire_is_ip else 'DNS' }}:{{ facewire_address }}
          - -addext
          - basicConstraints=critical,CA:FALSE
          - -keyout
          - "{{ facewire_tls_key }}"
          - -out
          - "{{ facewire_tls_cert }}"
      changed_when: true
      # Never overwrite the user's own key.
      when: facewire_tls_cert is not exists and facewire_tls_key is not exists

    # The same source gives the same bytes, so a second run installs nothing.
    - name: Build the wheel
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pip, wheel, --no-deps, --wheel-dir, dist, .]
        chdir: "{{ playbook_dir }}/.."
      register: facewire_build
      changed_when: false
      when: not facewire_wheel

    - name: Record the wheel's path
      ansible.builtin.set_fact:
        facewire_wheel_file: "{{ facewire_wheel or playbook_dir ~ '/../dist/' ~ facewire_build.stdout | regex_search('facewire-[^ ]+[.]whl') }}"
