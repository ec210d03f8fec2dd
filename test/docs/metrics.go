package main

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// metricTable reads the source, because a registry lists a metric only once a running server has given it a value.
func metricTable() (string, error) {
	var entries []entry
	for _, root := range []string{"featuresource", "internal", "webhook"} {
		err := filepath.WalkDir(root, func(dir string, d fs.DirEntry, err error) error {
			if err != nil || !d.IsDir() {
				return err
			}
			s, err := readSource(dir)
			if err != nil {
				return err
			}
			finder := metricFinder{helpers: map[string]*ast.FuncLit{}}
			for _, file := range s.files {
				finder.search(s, file)
			}
			entries = append(entries, finder.found...)
			return finder.err
		})
		if err != nil {
			return "", err
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return table("Metric", entries)
}

var alertName = regexp.MustCompile(`- alert: (\w+)`)

func alertList() (string, error) {
	rules, err := os.ReadFile("manifests/chart/alerts.yaml")
	var names []string
	for _, match := range alertName.FindAllStringSubmatch(string(rules), -1) {
		names = append(names, "`"+match[1]+"`")
	}
	return strings.Join(names, ", "), err
}

type metricFinder struct {
	// helpers are the local functions that make a metric of their arguments. They are searched once for each call.
	helpers map[string]*ast.FuncLit
	found   []entry
	err     error
}

func (f *metricFinder) search(s *source, root ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.AssignStmt:
			if helper, ok := n.Rhs[0].(*ast.FuncLit); ok && makesMetric(helper) {
				f.helpers[types.ExprString(n.Lhs[0])] = helper
				return false
			}
		case *ast.CallExpr:
			if helper := f.helpers[types.ExprString(n.Fun)]; helper != nil {
				f.search(s.with(arguments(helper, n)), helper.Body)
			} else if len(n.Args) > 0 && isMetricOptions(n.Args[0]) {
				f.add(s, n)
			}
		}
		return true
	})
}

var optionsType = regexp.MustCompile(`^prometheus\.(Counter|Gauge|Histogram|Summary)Opts$`)

func isMetricOptions(node ast.Node) bool {
	literal, ok := node.(*ast.CompositeLit)
	return ok && literal.Type != nil && optionsType.MatchString(types.ExprString(literal.Type))
}

func makesMetric(function *ast.FuncLit) bool {
	return slices.ContainsFunc(slices.Collect(ast.Preorder(function)), isMetricOptions)
}

func arguments(function *ast.FuncLit, call *ast.CallExpr) map[string]ast.Expr {
	values := map[string]ast.Expr{}
	for _, field := range function.Type.Params.List {
		for _, name := range field.Names {
			if i := len(values); i < len(call.Args) {
				values[name.Name] = call.Args[i]
			}
		}
	}
	return values
}

// add reads a call like NewGaugeVec(GaugeOpts{...}, []string{"label"}).
func (f *metricFinder) add(s *source, call *ast.CallExpr) {
	text := func(e ast.Expr) string {
		value, err := s.text(e)
		f.err = errors.Join(f.err, err)
		return value
	}
	options := call.Args[0].(*ast.CompositeLit)
	metric := entry{origin: s.position(call)}
	var labels []string
	for _, element := range options.Elts {
		switch field := element.(*ast.KeyValueExpr); types.ExprString(field.Key) {
		case "Name":
			metric.name = text(field.Value)
		case "Help":
			metric.meaning = text(field.Value)
		case "ConstLabels":
			for _, label := range elements(field.Value) {
				labels = append(labels, text(label.(*ast.KeyValueExpr).Key))
			}
		}
	}
	if len(call.Args) > 1 {
		for _, label := range elements(call.Args[1]) {
			labels = append(labels, text(label))
		}
	}
	if len(labels) > 0 {
		metric.name += fmt.Sprintf("{%s}", strings.Join(labels, ","))
	}
	if metric.meaning != "" && types.ExprString(options.Type) == "prometheus.HistogramOpts" {
		metric.meaning += " A histogram."
	}
	f.found = append(f.found, metric)
}

func elements(e ast.Expr) []ast.Expr {
	if literal, ok := e.(*ast.CompositeLit); ok {
		return literal.Elts
	}
	return nil
}
