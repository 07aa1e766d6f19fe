---
# Halves the round trips on a slow link, and keeps the arguments of tasks, secrets among them, off the hosts' disks.
ansible_pipelining: true
