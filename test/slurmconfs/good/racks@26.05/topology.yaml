- topology: fabric
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: left,right
      - switch: left
        nodes: r[1-4]
      - switch: right
        nodes: r[5-8]
- topology: nvlink
  cluster_default: false
  block:
    block_sizes: [4, 8]
    blocks:
      - block: one
        nodes: r[1-4]
      - block: two
        nodes: r[5-8]
- topology: plain
  flat: true
- topology: loop
  ring:
    rings:
      - ring: inner
        nodes: r[1-8]
- topology: cube
  torus3d:
    toruses:
      - name: pod
        dims: {x: 2, y: 2, z: 2}
        nodes: r[1-8]
