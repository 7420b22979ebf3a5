package discovery

// candidate is one version of an instance's record.
type candidate struct {
	Instance
	path   string
	hash   uint64
	health *health // outlives updates that keep the address
}

func (c *candidate) weight() int64 { return int64(max(c.Weight, 1)) }

// pool is the candidates that a picker chooses among. A change costs O(log n).
// The positions are also a binary tree, in which i has the children 2i+1 and 2i+2.
type pool struct {
	positions []position
	index     map[string]int // by path
}

type position struct {
	*candidate
	total int64 // the weight of this position and all below it
}

// set puts the candidate in the place of the path's last one, or removes that if c is nil.
func (p *pool) set(path string, c *candidate) {
	i, present := p.index[path]
	switch {
	case c != nil && present:
		p.place(i, c)
	case c != nil:
		p.positions = append(p.positions, position{})
		p.place(len(p.positions)-1, c)
	case present:
		last := len(p.positions) - 1
		p.place(i, p.positions[last].candidate)
		p.addWeight(last, -p.positions[last].total)
		p.positions[last] = position{}
		p.positions = p.positions[:last]
		delete(p.index, path)
	}
}

func (p *pool) place(i int, c *candidate) {
	if p.index == nil {
		p.index = map[string]int{}
	}
	p.positions[i].candidate, p.index[c.path] = c, i
	p.addWeight(i, c.weight()+p.total(2*i+1)+p.total(2*i+2)-p.total(i))
}

func (p *pool) addWeight(i int, change int64) {
	for ; i > 0; i = (i - 1) / 2 {
		p.positions[i].total += change
	}
	p.positions[0].total += change
}

func (p *pool) total(i int) int64 {
	if i >= len(p.positions) {
		return 0
	}
	return p.positions[i].total
}

// atWeight gives each candidate as many of the points below total(0) as it weighs.
func (p *pool) atWeight(point int64) *candidate {
	for i := 0; ; {
		left, right := p.total(2*i+1), p.total(2*i+2)
		switch {
		case point < left:
			i = 2*i + 1
		case point < left+right:
			i, point = 2*i+2, point-left
		default:
			return p.positions[i].candidate
		}
	}
}
