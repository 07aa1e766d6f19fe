---
# Puts a release of facewire_part (sensor or sink) beside the one in use, which goes on running.
- name: Install the system's packages
  ansible.builtin.import_tasks: packages.yml

- name: Create the service's user
  ansible.builtin.user:
    name: facewire-{{ facewire_part }}
    system: true
    home: /var/lib/facewire-{{ facewire_part }}
    create_home: false
    shell: /usr/sbin/nologin

- name: Copy the wheel
  ansible.builtin.copy:
    src: "{{ facewire_wheel_file }}"
    dest: /opt/facewire/{{ facewire_part }}/wheel/
    mode: "0644"
    directory_mode: "0755"

- name: Copy the models
  ansible.builtin.copy:
    src: "{{ facewire_models.rstrip('/') }}"
    dest: /opt/facewire/{{ facewire_part }}/models/
    mode: "0644"
    directory_mode: "0755"
  when: facewire_models is abs
  register: facewire_model_files

- name: Install the release, fetch its models and compile its kernels
  facewire_release:
    part: "{{ facewire_part }}"
    wheel: "{{ facewire_wheel_file | basename }}"
    extras: "{{ facewire_extras }}"
    lock: "{{ lookup('ansible.builtin.file', facewire_lock) }}"
    models: "{{ 'models/' ~ facewire_models.rstrip('/') | basename if facewire_models is abs else facewire_models }}"
    models_changed: "{{ facewire_model_files is changed }}"
  register: facewire_release
