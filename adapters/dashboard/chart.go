package dashboard

import (
	"fmt"
	"math"
	"time"
)

// The size of a chart's drawing, which the style sheet stretches.
const chartWidth, chartHeight = 600, 100

type chart struct {
	Title string
	// Top is the value at the upper edge, and Span the time from left to right.
	Top   float64
	Span  time.Duration
	Lines []chartLine
}

type chartLine struct {
	Name string
	// Class picks its colour.
	Class, Points string
	Latest        float64
	Estimated     bool
}

// series says what one line of a chart shows.
type series struct {
	measure     measure
	name, class string
}

func chartsOf(samples []sample, queue string) []chart {
	if len(samples) < 2 {
		return nil
	}
	return []chart{
		draw("Messages stored", samples, queue, series{pending, "pending", "blue"}, series{dead, "dead", "red"}),
		draw("Messages a second, through this process", samples, queue, series{sent, "sent", "blue"}, series{acked, "acked", "green"},
			series{redelivered, "redelivered", "amber"}, series{deadLettered, "died", "red"}),
	}
}

func draw(title string, samples []sample, queue string, wanted ...series) chart {
	last := samples[len(samples)-1]
	c := chart{Title: title, Top: 1, Span: max(last.at.Sub(samples[0].at).Round(sampleInterval), time.Minute)}
	for _, s := range samples {
		for _, p := range wanted {
			c.Top = max(c.Top, float64(s.points[queue][p.measure]))
		}
	}
	c.Top = roundUp(c.Top)
	for _, p := range wanted {
		var points []byte
		for _, s := range samples {
			x := chartWidth * (1 - float64(last.at.Sub(s.at))/float64(c.Span))
			points = fmt.Appendf(points, "%.0f,%.1f ", x, chartHeight*(1-float64(s.points[queue][p.measure])/c.Top))
		}
		latest := last.points[queue]
		estimated := p.measure == pending && latest[pendingEstimated] > 0 || p.measure == dead && latest[deadEstimated] > 0
		c.Lines = append(c.Lines, chartLine{p.name, p.class, string(points), float64(latest[p.measure]), estimated})
	}
	return c
}

// roundUp returns the next number with one significant digit.
func roundUp(value float64) float64 {
	unit := math.Pow10(int(math.Log10(value)))
	return math.Ceil(value/unit) * unit
}
